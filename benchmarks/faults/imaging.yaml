- name: measure, the variance
  file: workloads/imaging/kernels.py
  old: (1 - kept) / 2)
  new: (1 - kept) / 2.02)
  overrides: &cdp workload=cdp workload.image_shape=40x56 workload.iterations=30
- name: measure, the correction
  file: workloads/imaging/kernels.py
  old: rho - 1.0
  new: rho - 1.001
  overrides: *cdp
- name: measure, the noise's term
  file: workloads/imaging/kernels.py
  old: 2 * v / (u + 2 * v)
  new: 2.1 * v / (u + 2 * v)
  overrides: &holography workload=holography workload.image_shape=40x56 workload.iterations=30
- name: measure, a bad pixel's correction
  file: workloads/imaging/kernels.py
  old: where_nan(y, zeros, rho
  new: where_nan(y, zeros + 0.001, rho
  overrides: &masked workload=cdp workload.input=masked.npz workload.damping=auto workload.iterations=30
- name: measure, a bad pixel's variance
  file: workloads/imaging/kernels.py
  old: zeros + 1.0
  new: zeros + 0.95
  overrides: *masked
- name: measure, the misfit
  file: workloads/imaging/kernels.py
  old: (square * inverse - y)
  new: (square * inverse - y * 1.01)
  overrides: *masked
- name: adapt_step
  file: workloads/imaging/damping.py
  old: " | (step <= LEAST_STEP)"
  new: ""
  overrides: *masked
- name: plan_messages, the precision's damping
  file: workloads/imaging/kernels.py
  old: d / np.sqrt(old)
  new: 1.01 * d / np.sqrt(old)
  overrides: *cdp
- name: plan_messages, the message's damping
  file: workloads/imaging/kernels.py
  old: d - of_prediction * old
  new: 0.99 * d - of_prediction * old
  overrides: *cdp
- name: modulate
  file: workloads/imaging/kernels.py
  old: factor.im * sign
  new: factor.im * sign * 1.001
  overrides: workload=random_cdi workload.image_shape=40x56 workload.iterations=30
- name: weigh
  file: workloads/imaging/object_kernels.py
  old: origin + i, 1.0 /
  new: origin + i, 1.001 /
  overrides: &ptychography workload=ptychography workload.image_shape=40x56 workload.iterations=30
- name: gather
  file: workloads/imaging/object_kernels.py
  old: (s - reference) * gamma
  new: (s - reference * 1.001) * gamma
  overrides: *holography
- name: scatter
  file: workloads/imaging/object_kernels.py
  old: of_wave - s * of_message
  new: of_wave - s * of_message * 1.001
  overrides: *holography
- name: plan_predictions
  file: workloads/imaging/kernels.py
  old: max(t - gamma,
  new: max(t - 0.99 * gamma,
  overrides: *ptychography
- name: start precisions
  file: workloads/imaging/state.py
  old: = 1 / np.mean(weight
  new: = 1.01 / np.mean(weight
  overrides: *ptychography
- name: an iteration too few
  file: workloads/imaging/solver.py
  old: range(iterations)
  new: range(iterations - 1)
  overrides: *holography
- name: CUDA measure
  file: workloads/imaging/solver.cu
  old: slope = u / (u + 2 * v) / 2
  new: slope = u / (u + 2 * v) / 2.02
  overrides: &cuda workload=random_cdi workload.image_shape=12x15 workload.iterations=3 backend=cupy
- name: CUDA measure, a bad pixel
  file: workloads/imaging/solver.cu
  old: "bad ? 1 :"
  new: "bad ? (real)0.95 :"
  overrides: &masked_cuda workload=cdp workload.input=masked.npz workload.damping=auto workload.iterations=3 backend=cupy
- name: CUDA measure, the misfit
  file: workloads/imaging/solver.cu
  old: (size - y) * kept
  new: (size - y) * kept * (real)1.01
  overrides: *masked_cuda
- name: CUDA adapt_step
  file: workloads/imaging/solver.cu
  old: shrinkage = 0.8
  new: shrinkage = 0.81
  overrides: *masked_cuda
- name: CUDA plan_messages
  file: workloads/imaging/solver.cu
  old: f.of_message = d
  new: f.of_message = 0.99 * d
  overrides: *cuda
- name: CUDA modulate
  file: workloads/imaging/solver.cu
  old: "conjugate(mask[i]) : mask[i]"
  new: "conjugate(mask[i]) * (real)1.001 : mask[i]"
  overrides: *cuda
- name: CUDA gather
  file: workloads/imaging/solver.cu
  old: (s - r) * gamma
  new: (s - r) * gamma * (real)1.001
  overrides: *cuda
- name: CUDA spread
  file: workloads/imaging/solver.cu
  old: variance[IN_OBJECT(view, i)]
  new: variance[IN_OBJECT(view, i)] * 1.01
  overrides: *cuda
- name: CUDA finish_views
  file: workloads/imaging/solver.cu
  old: own.t - own.gamma
  new: own.t - 0.99 * own.gamma
  overrides: *cuda
- name: CUDA scatter
  file: workloads/imaging/solver.cu
  old: of_wave = own.t / own.tau
  new: of_wave = 1.001 * own.t / own.tau
  overrides: *cuda

- name: balanced beam splitter
  file: workloads/photonics/simulate/cpu/steps.py
  old: _BALANCED = 0.5**0.5
  new: _BALANCED = 0.7071
  overrides: &qgan workload=qgan workload.modes=12 workload.heads=2
- name: mesh adjoint
  file: workloads/photonics/simulate/cpu/steps.py
  old: _slope(by_theta2)
  new: _slope(by_theta2) / 1.01
  overrides: &interferometer workload=interferometer
- name: SLOS
  file: workloads/photonics/simulate/cpu/slos.py
  old: bottom[group.lanes + lane] = 0
  new: bottom[group.lanes + lane] = 0.02
  overrides: *qgan
- name: SLOS adjoint
  file: workloads/photonics/simulate/cpu/slos_adjoint.py
  old: load_some(full, bunching, s, end - s) * 2
  new: load_some(full, bunching, s, end - s) * 2.02
  overrides: *qgan
- name: unbunched sum
  file: workloads/photonics/simulate/cpu/levels.py
  old: self._norms[:, SCALE] = 1 /
  new: self._norms[:, SCALE] = 1.0005 /
  overrides: *interferometer
- name: unbunched adjoint
  file: workloads/photonics/simulate/cpu/norms.py
  old: shifts[task, row] = total(sums)
  new: shifts[task, row] = total(sums) * 0.9
  overrides: *interferometer
- name: block tables
  file: workloads/photonics/simulate/blocks/linking.py
  old: bunching *= occupation
  new: bunching *= min(occupation, 2)
  overrides: workload=qgan workload.modes=12 workload.photons=6
- name: tail tables
  file: workloads/photonics/circuits/outcomes.py
  old: run + 1, 1)
  new: 2, 1)
  overrides: *qgan
- name: cropped window
  file: workloads/photonics/circuits/mesh.py
  old: start = max(length - kept, 0) // 2
  new: start = max(length - kept, 0) // 3
  overrides: workload=qgan workload.modes=12 workload.kernel=cropped
- name: image map
  file: workloads/photonics/readout/images.py
  old: FLOOR = 1e-8
  new: FLOOR = 2e-8
  overrides: *qgan
- name: image map adjoint
  file: workloads/photonics/readout/images.py
  old: scale = 1 / (top + FLOOR)
  new: scale = 1.01 / (top + FLOOR)
  overrides: workload=qgan workload.modes=8 workload.kernel=reference
- name: fused image map
  file: workloads/photonics/readout/image_kernels.py
  old: count, spare) + floor
  new: count, spare) + 2 * floor
  overrides: *qgan
- name: fused image map adjoint
  file: workloads/photonics/readout/image_kernels.py
  old: ((top + floor) * ties)
  new: ((top + floor) * ties * 1.01)
  overrides: *qgan
- name: fused Adam
  file: workloads/photonics/adam_kernel.py
  old: sqrt(v * unbias)
  new: sqrt(v * unbias * 1.1)
  overrides: *interferometer
- name: Adam
  file: workloads/photonics/adam.py
  old: EPSILON = 1e-8
  new: EPSILON = 1e-6
  overrides: *interferometer
- name: reference simulator
  file: workloads/photonics/simulate/reference/optics.py
  old: angle = layer.scale *
  new: angle = 1.0002 * layer.scale *
  overrides: workload=interferometer workload.kernel=reference
- name: CUDA meshes
  file: workloads/photonics/simulate/gpu/optics.cu
  old: turn(a[2] / 2)
  new: turn(a[2] / (real)2.001)
  overrides: &cuda workload=interferometer workload.modes=5 workload.photons=2 workload.batch=2 workload.steps=1 backend=cupy
- name: CUDA mesh adjoint
  file: workloads/photonics/simulate/gpu/optics.cu
  old: dot(gb, times_i(a))) / 2);
  new: dot(gb, times_i(a))) / (real)2.02);
  overrides: *cuda
- name: CUDA SLOS
  file: workloads/photonics/simulate/gpu/slos.cu
  old: dot(sum[k], sum[k]) * weight[k];
  new: dot(sum[k], sum[k]) * weight[k] + (real)1e-4;
  overrides: *cuda
- name: CUDA SLOS seed
  file: workloads/photonics/simulate/gpu/slos.cu
  old: (2 * bunching[outcome]
  new: ((real)2.02 * bunching[outcome]
  overrides: *cuda
- name: CUDA SLOS adjoint
  file: workloads/photonics/simulate/gpu/slos.cu
  old: cplx sum = {0, 0};
  new: cplx sum = {0, (real)1e-3};
  overrides: *cuda
- name: CUDA unbunched adjoint
  file: workloads/photonics/simulate/gpu/slos.cu
  old: (grad[at] - (real)shifts[row])
  new: (grad[at] - (real)0.9 * (real)shifts[row])
  overrides: *cuda
- name: CUDA loss
  file: workloads/photonics/simulate/gpu/steps.cu
  old: grad[i] = 2 * difference;
  new: grad[i] = (real)2.02 * difference;
  overrides: *cuda
- name: CUDA Adam
  file: workloads/photonics/simulate/gpu/steps.cu
  old: (real)length * mean[i]
  new: (real)(1.01 * length) * mean[i]
  overrides: *cuda
- name: CUDA image map
  file: workloads/photonics/simulate/gpu/steps.cu
  old: x[i] = p[i] / (top + (real)least);
  new: x[i] = p[i] / (top + (real)(1000 * least));
  overrides: &cuda_qgan workload=qgan workload.modes=5 workload.photons=2 workload.batch=2 backend=cupy
- name: CUDA image map adjoint
  file: workloads/photonics/simulate/gpu/steps.cu
  old: parts[row] / sum_over_block(ties)
  new: 1.01 * parts[row] / sum_over_block(ties)
  overrides: *cuda_qgan
- name: general circuit's reference adjoint
  file: workloads/photonics/simulate/reference/optics.py
  old: += self._slopes(
  new: += 1.01 * self._slopes(
  overrides: workload=circuit workload.kernel=reference
- name: bunched input
  file: workloads/photonics/circuits/description.py
  old: .count(mode) ** -0.5
  new: .count(mode) ** -0.501
  overrides: workload=circuit workload.input_state=[2,0,1,0,0,0]
- name: the mesh's layers
  file: workloads/photonics/circuits/mesh.py
  old: THETA_SCALE = 0.5
  new: THETA_SCALE = 0.5001
  overrides: *interferometer
- name: clicks
  file: workloads/photonics/readout/outputs.py
  old: ranks[sorted_numbers]
  new: sorted_numbers
  overrides: workload=circuit workload.output=clicks
- name: unbunched amplitudes' adjoint
  file: workloads/photonics/readout/outputs.py
  old: values * (along_values / norms)
  new: values * (0.9 * along_values / norms)
  overrides: workload=circuit workload.output=amplitudes workload.space=unbunched
- name: CUDA general circuit
  file: workloads/photonics/simulate/gpu/optics.cu
  old: return form[1] + form[0] *
  new: return form[1] + (real)1.0002 * form[0] *
  overrides: &cuda_circuit workload=circuit workload.arguments.modes=4 workload.batch=2 backend=cupy
- name: CUDA general circuit's adjoint
  file: workloads/photonics/simulate/gpu/optics.cu
  old: first_input + element.index, form[0] * slope);
  new: first_input + element.index, form[0] * slope * (real)1.01);
  overrides: *cuda_circuit
- name: a device's loss
  file: workloads/photonics/simulate/device/tables.py
  old: in_the_mode / above.shape[1]
  new: 1.01 * in_the_mode / above.shape[1]
  overrides: workload=circuit workload.noise.transmittance=0.8
- name: a device's pairs
  file: workloads/photonics/simulate/device/source.py
  old: two = brightness**2 * g2
  new: two = brightness * g2
  overrides: workload=circuit workload.noise.g2=0.05 workload.noise.brightness=0.9
- name: adjoint of a distinguishable photon
  file: workloads/photonics/simulate/device/kernels.py
  old: 2 * chance * grad_factor * v_im
  new: 2.1 * chance * grad_factor * v_im
  overrides: workload=qgan workload.modes=6 workload.photons=3 workload.noise.indistinguishability=0.5
- name: phase errors of the wrong head
  file: workloads/photonics/simulate/device/phase_noise.py
  old: np.arange(layout.sets) % self._device.heads
  new: np.arange(layout.sets) // self._device.heads
  overrides: workload=qgan workload.modes=6 workload.photons=3 workload.heads=2 workload.noise.phase_error=0.05
- name: fused squared error
  file: workloads/photonics/readout/squared_error.py
  old: sums[task] = total(squares)
  new: sums[task] = total(squares) * 1.01
  overrides: *interferometer
- name: amplitudes out of their lanes
  file: workloads/photonics/simulate/cpu/amplitudes.py
  old: rows[lane, 2 * s] = outcome[lane] * roots[s]
  new: rows[lane, 2 * s] = outcome[lane] * roots[s] * 1.01
  overrides: workload=circuit workload.output=amplitudes

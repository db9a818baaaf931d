"""How the CPU and GPU kernels lay out amplitudes, and the tables that lead from one level to the next.

The kernels do strong linear optical simulation (SLOS): they work out every outcome's amplitude, where a weak
simulation would only draw samples. Photon `k` leaves the circuit as `Σⱼ V[j, k]·xⱼ`, where `V = U[:, sources]`
and `xⱼ` creates a photon in mode `j`. **Level** `k` holds the coefficients of the product of the first `k` such
sums, one for each outcome `s` of `k` photons. With `c₀ = 1`,

    cₖ(s) = Σⱼ V[j, k]·cₖ₋₁(s - j)    over the occupied modes j,
    p(s)  = |cₙ(s)|²·Πⱼ sⱼ!           where sⱼ photons are in mode j.

`s - j` is a **parent** of `s`, and `s` its **child**. An unbunched outcome has only unbunched parents, so that
space simply leaves the other outcomes out.

A table of every outcome's parents would be larger than the amplitudes. So a level is cut into **blocks**. The
outcomes of a block have the same photons in the low modes (the **head**), and run through all ways to put the
other photons into the remaining modes (the **tail**). With 3 photons in 4 modes, as lists of modes:

    head 0, tail in modes 1 to 3:    011 012 013 022 023 033
    without the head's photon:        11  12  13  22  23  33

Taking a photon from the head, or adding one, maps a block onto a contiguous run of the next level, so one number
serves the whole block. Parents within the tail are the same for every head, and come from one small table.

A **row** is one set of angles on one input. Rows go in **groups** of `lanes`, whose values for one outcome are
adjacent, so that one vector instruction serves them all.
"""

import numba
import numpy as np
import pytest

from poolwise.mcmc.kernels.hamiltonian import plan_step


@numba.njit
def planned(taken, steps, angle):
    return plan_step(taken, steps, angle)


@pytest.mark.parametrize("steps", [1, 2, 3, 4, 9])
def test_a_trajectory_reads_the_same_backward(steps):
    plan = np.array([planned(taken, steps, 0.2) for taken in range(steps)])
    np.testing.assert_allclose(plan, plan[::-1, ::-1])
    assert plan[:, 1].sum() == pytest.approx(0.2 * steps)


@pytest.mark.parametrize("steps", [2, 3, 4, 9])
def test_the_kicks_integrate_a_cubic_force_exactly(steps):
    before, angles, after = np.array([planned(taken, steps, 0.2) for taken in range(steps)]).T
    force, ends = np.polynomial.Polynomial([1, -2, 3, 5]), angles.cumsum()
    kicked = before @ force(ends - angles) + after @ force(ends)
    assert kicked == pytest.approx(force.integ()(0.2 * steps))

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest

from deepmom.lib.portfolios.risk import principal_risk
from deepmom.lib.portfolios.solver import Problem, solve


def random_problem(seed):
    """Any mix of the costs and constraints, some with fewer days than stocks and a stale stock."""
    rng = np.random.default_rng(seed)
    stocks = rng.choice([1, 2, 5, 25, 60])
    days = rng.choice([5, 22, 252])
    beta = rng.uniform(0.3, 1.7, stocks)
    returns = beta[:, None] * rng.normal(0, 0.01, days) + rng.normal(0, 0.02, (stocks, days))
    returns[0] *= rng.choice([0, 0.01, 1])
    risk = principal_risk(returns)
    long_only = rng.random() < 0.4
    limit = rng.choice([0.01, 0.05, 1]) * rng.choice([0, 0.3, 1, 1, 1], stocks)
    sector = rng.integers(0, rng.choice([1, 4]), stocks)
    constraints = (sector[:, None] == np.unique(sector)).astype(float)
    if rng.random() < 0.5:
        constraints = np.column_stack([constraints, beta])
    return Problem(
        expected=0.02 * np.sqrt(risk.specific) * rng.normal(size=stocks),
        loadings=risk.loadings,
        specific=risk.specific,
        aversion=rng.choice([1, 10, 100]),
        held=rng.choice([0, 0.03]) * rng.normal(size=stocks) * (rng.random(stocks) < 0.7),
        cost=rng.choice([0, 0.001, 0.05]) * rng.random(stocks),
        impact=rng.choice([0, 0.02]) * rng.random(stocks),
        borrow=rng.choice([0, 0.001]) * rng.random(stocks),
        lower=0 * limit if long_only else -limit,
        upper=limit,
        constraints=constraints,
        targets=long_only * constraints.mean(0),
    )


def solve_with_cvxpy(problem):
    """Its weights, and a function that gives the objective of any."""
    w = cp.Variable(len(problem.held))
    trade = cp.abs(w - problem.held)
    variance = problem.specific @ w**2
    if problem.loadings.size:
        variance += cp.sum_squares(problem.loadings.T @ w)
    objective = problem.expected @ w - problem.aversion * variance - problem.cost @ trade
    objective -= problem.borrow @ cp.neg(w)
    if problem.impact.any():
        objective -= problem.impact @ trade**1.5
    limits = [w >= problem.lower, w <= problem.upper, problem.constraints.T @ w == problem.targets]
    # With its default steps, Clarabel stalls on one of the problems.
    cp.Problem(cp.Maximize(1e4 * objective), limits).solve(cp.CLARABEL, max_step_fraction=0.8)

    def value(weights):
        w.value = weights
        return objective.value

    return w.value, value


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
def test_weights_are_cvxpys_and_so_is_infeasibility():
    infeasible = 0
    for seed in range(80):
        problem = random_problem(seed)
        weights = solve(problem)
        expected, value = solve_with_cvxpy(problem)
        assert (weights is None) == (expected is None), seed
        if weights is None:
            infeasible += 1
            continue
        np.testing.assert_allclose(weights, expected, atol=5e-5, err_msg=str(seed))
        assert value(weights) >= value(expected) - 1e-8
    assert 5 < infeasible < 40


def test_every_solution_meets_its_constraints():
    for seed in range(100, 600):
        problem = random_problem(seed)
        weights = solve(problem)
        if weights is None:
            assert problem.targets.any()  # holding nothing meets the others
            continue
        assert ((problem.lower <= weights) & (weights <= problem.upper)).all()
        np.testing.assert_allclose(weights @ problem.constraints, problem.targets, atol=1e-10)


def test_limits_that_just_fit_and_that_just_do_not():
    problem = next(p for p in map(random_problem, range(99)) if len(p.held) == 25)
    problem = replace(problem, lower=np.zeros(25), constraints=np.ones((25, 1)), targets=np.ones(1))
    np.testing.assert_allclose(solve(replace(problem, upper=np.full(25, 0.04))), 0.04)
    assert solve(replace(problem, upper=np.full(25, 0.04 - 1e-9))) is None

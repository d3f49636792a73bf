"""What the tests and the benchmarks share: throwaway servers, connections and synthetic data."""

from support.database import Database, Model
from support.problems import Problem, linear_problem
from support.server import ROOT, Server

__all__ = ["ROOT", "Database", "Model", "Problem", "Server", "linear_problem"]

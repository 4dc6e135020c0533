"""The pages that lead from a file to a plan, and the jobs behind them."""

"""The one reading of a finished trace: its rows, its run, and their figures."""

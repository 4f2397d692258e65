"""One agent on each framework, with a scripted model in the same process.

Each module has `async def run(turns)`. In every turn but the last, the model writes a kilobyte and
asks for a tool that returns another.
"""

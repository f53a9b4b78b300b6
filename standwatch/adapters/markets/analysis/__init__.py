"""The computations behind the tools. They block, and import slow libraries: call them in a thread."""

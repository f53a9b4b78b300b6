"""Models, their tools and memory, chat, and background agents. AutoGen is used here and nowhere else."""

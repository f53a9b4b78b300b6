"""What an agent remembers, and how it finds it again."""

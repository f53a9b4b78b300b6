"""What involves a person: who may do what, approvals, controls such as halt, and the messages they get."""

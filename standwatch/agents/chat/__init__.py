"""One turn of a chat, by one AssistantAgent or by a team."""

# A plain chatbot. Set ANTHROPIC_API_KEY, run `standwatch serve`, and open Chat in the console.
# For OpenAI, set the provider to openai. For a local server, to openai-compatible, with a base_url.
agent:
  name: chatbot

decide:
  llm:
    provider: anthropic
    model: ${MODEL:-claude-sonnet-5-6}

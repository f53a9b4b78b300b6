# A companion for a VTuber. When the blackboard has new messages, it reads them and its memories, runs tools,
# publishes its state and prompts the VTuber.
# It needs REDIS_URL, VTUBER_ENDPOINT and a model; see README.md.
agent:
  name: companion

schedule:
  every: ${LOOP_INTERVAL:-20}

observe:
  sources:
    board:
      type: scb
      follow: true
    vtuber:
      type: vtuber

decide:
  llm:
    provider: ${MODEL_PROVIDER:-openai}
    model: ${MODEL:-gpt-5.4-mini}
    base_url: ${MODEL_URL:-}
    api_key: ${MODEL_API_KEY:-}
    instructions: |
      You are the inner voice of a VTuber who is live. The messages show what viewers wrote and what the
      VTuber said. Check the chat with your tools. If the state of the stream has changed, publish one line
      about it. Then give the VTuber one short prompt that answers the viewers who are waiting, by name.
      Messages from long ago need no answer. Use your memories to greet returning viewers and to avoid
      repeating a topic. In your report, note what is worth remembering about the viewers.
    # The VTuber's speech and our own entries wait, and go along with the next message that needs the model.
    when: >-
      name in ["event", "directive", "result"] && !has(labels.own)
    needs: [board, vtuber]
    max_message_age: ${MAX_MESSAGE_AGE:-2d}
    tools_dir: tools
    may_propose: [publish, say]
    cooldown: 0s
    no_repeats: {publish: 10m, say: 10m}
    memory: {recent: 6, tool_results: true}
    timeout: 1m
    budget:
      max_api_calls: 5
      max_tokens: 30000
      max_tokens_per_day: ${MAX_TOKENS_PER_DAY:-5000000}

act:
  actions:
    publish:
      type: scb.publish
      description: Write your view of the stream's state on the blackboard.
      params:
        text: {type: string, minLength: 1, maxLength: 500}
      text: ${{ params.text }}
    say:
      type: vtuber.say
      description: Give the VTuber a prompt, which it answers on stream.
      params:
        text: {type: string, minLength: 1, maxLength: 500}
      text: ${{ params.text }}
      context: {source: companion}
      timeout: 1m
      retries: 0 # the next loop has something fresher to say

safety:
  mode: auto
  # A VTuber that fails on a few prompts in a row must not stop the companion for good.
  break_after: 1000000

"""Every size limit in one place. docs/limits.md states them for users."""

BODY_BYTES = 16 * 1024 * 1024  # a request's body, after decompression
NESTING = 32  # levels of JSON or YAML
QUEUE_DEPTH = 10_000  # signals and runs of one agent that wait for an executor
SPEC_BYTES = 4 * 1024 * 1024
SPEC_NODES = 200_000  # after YAML aliases are expanded
REPLY_BYTES = 16 * 1024 * 1024  # a source's reply
OUTPUT_BYTES = 64 * 1024  # what is kept of a command's output or a target's answer
SIGNALS_PER_RUN = 250  # queued signals share a run until it holds this many
CALLS_AT_ONCE = 16  # of one action in one process
SENDING_AT_ONCE = 4  # calls of one process that have stored their intent and not yet left
RUNBOOK_STEPS = 200  # in one proposal, with every `each` at its `max`
RUNBOOK_ITEMS = 100  # the highest `max` of an `each`
ITEMS_BYTES = 512 * 1024  # the items of one `each`, as JSON
RUNBOOK_DEPTH = 5  # runbooks that call each other
CHAT_CHARS = 32_000  # one chat message
CHAT_QUEUE = 20  # messages of one chat that wait for their reply
RUN_BYTES = 4 * 1024 * 1024  # queued signals share a run until they are this large, with their bodies
QUEUE_BYTES = 1024 * 1024 * 1024  # of one agent's signals that wait for an executor
DUPLICATE_BYTES = 16 * 1024  # what is kept of one delivery's duplicates, for `explain`
LANES = 8  # queued runs of one agent that fill side by side, each for its own rules
SPARE_RUNS = 16  # beyond an agent's `concurrency`, for rules that have none under way

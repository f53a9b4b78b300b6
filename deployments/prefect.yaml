# Runs an agent's flow on a stock Prefect work pool. docs/operations.md has the commands.
# Give each agent an entry with its name. `standwatch serve`, with STANDWATCH_WORK_POOL set, adds the
# schedules and the concurrency limit from the agentspec, and keeps the job variables given here.
name: standwatch

deployments:
  - name: this-machine
    entrypoint: standwatch.runtime.stock_worker.cycle
    tags: [standwatch]
    work_pool:
      name: standwatch
      job_variables:
        # DATABASE_URL and the agent's secrets belong in the worker's own environment:
        # whoever can open Prefect can read these.
        env:
          STANDWATCH_SPECS: "{{ $STANDWATCH_SPECS }}"
    # Standwatch is installed where the worker runs, so there is no code to fetch.
    pull:
      - prefect.deployments.steps.set_working_directory:
          directory: .

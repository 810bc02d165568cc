name: evalkit

on: pull_request

permissions:
  contents: read

# A new push stops the run that it outdates, and so its spending.
concurrency:
  group: evalkit-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2 # the pull request merged into its base, and that merge's parents
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      - name: Let the sandbox create user namespaces
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0

      - name: Install evalkit
        env:
          SOURCE: ${{ vars.EVALKIT_SOURCE }}
        run: pip install "evalkit[anthropic] @ ${SOURCE:?Set the repository variable EVALKIT_SOURCE}"

      - name: Name the two revisions
        run: |
          git branch base HEAD^1
          git branch pull-request HEAD

      - uses: actions/cache@v4
        with:
          path: results
          key: evalkit-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: evalkit-

      - name: Run the trials
        id: trials
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          MODEL: ${{ vars.EVALKIT_MODEL }}
        run: >-
          evalkit server=mcp_json server.file=.mcp.json server.ref=base,pull-request
          'server.build=python -m venv .venv && .venv/bin/pip install --quiet --editable .'
          tasks=evals repeats=3 reuse=true budget_usd=5
          driver=model model=anthropic "model.name=${MODEL:?Set the repository variable EVALKIT_MODEL}"

      - name: Gate
        if: ${{ !cancelled() && steps.trials.outcome != 'skipped' }}
        run: evalkit compare --fail-on-regression --fail-on-incomplete --markdown "$GITHUB_STEP_SUMMARY"

      - name: Write the report
        id: report
        if: ${{ !cancelled() && steps.trials.outcome != 'skipped' }}
        run: evalkit report -o evalkit-report.html

      - uses: actions/upload-artifact@v5
        if: ${{ !cancelled() && steps.report.outcome == 'success' }}
        with:
          name: evalkit-report
          path: evalkit-report.html

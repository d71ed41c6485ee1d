# Posts `plan` on a pull request, and applies that very plan once it is merged. Copy it to .github/workflows/ in the
# repository whose brokers/ holds your manifests. docs/installing.md lists the variables that it needs.
name: Brokers

on:
  pull_request:
    paths: ["brokers/**"]
  push:
    branches: [main]
    paths: ["brokers/**"]
  # Goes on with what waited for a window, a soak or an approval.
  schedule:
    - cron: "*/30 * * * *"
  workflow_dispatch:
    inputs:
      replan:
        description: Only plan main as it stands. Later runs apply that plan.
        type: boolean

# A running sync is never cancelled, and the newest commit goes next.
concurrency: brokers-${{ github.ref }}-${{ inputs.replan == true }}

defaults:
  run:
    shell: bash

jobs:
  brokers:
    # A fork's pull request gets no AWS role, and only main is synced.
    if: github.event.pull_request.head.repo.full_name == github.repository || github.ref == 'refs/heads/main'
    runs-on: ubuntu-latest
    permissions:
      actions: read
      contents: read
      id-token: write
      pull-requests: write
    env:
      BROKERKEEPER_OWNER: ${{ vars.BROKERKEEPER_OWNER }}
      BROKERKEEPER_MAX_DISRUPTIONS: 3
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install brokerkeeper
        working-directory: ${{ runner.temp }}
        env:
          RELEASE: ${{ vars.BROKERKEEPER_RELEASE_URL }}
        run: |
          curl --fail --silent --show-error --location "$RELEASE/brokerkeeper-x86_64-linux.tar.gz" | tar --extract --gzip
          pwd >>"$GITHUB_PATH"
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          aws-region: ${{ vars.AWS_REGION }}
          role-to-assume: ${{ github.event_name == 'pull_request' && vars.PLAN_ROLE || vars.SYNC_ROLE }}
          role-duration-seconds: ${{ github.event_name == 'pull_request' && 900 || 21600 }}
      - name: Name the plan after the manifests
        run: echo "PLAN_NAME=plan-$(git rev-parse HEAD:brokers)" >>"$GITHUB_ENV"
      - name: Plan
        id: plan
        if: github.event_name == 'pull_request' || inputs.replan
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.html_url }}
        # A refusal is posted too, and then fails the job.
        run: |
          status=0
          brokerkeeper plan -f brokers --output markdown --out "$RUNNER_TEMP/plan.json" >"$RUNNER_TEMP/plan.md" || status=$?
          cat "$RUNNER_TEMP/plan.md" >>"$GITHUB_STEP_SUMMARY"
          if [[ -s $RUNNER_TEMP/plan.md && -n $PULL_REQUEST ]]; then
            gh pr comment "$PULL_REQUEST" --body-file "$RUNNER_TEMP/plan.md" --edit-last --create-if-none
          fi
          exit "$status"
      - uses: actions/upload-artifact@v4
        if: steps.plan.outcome == 'success'
        with:
          name: ${{ env.PLAN_NAME }}
          path: ${{ runner.temp }}/plan.json
          overwrite: true
      - name: Sync
        if: steps.plan.outcome == 'skipped'
        env:
          GH_TOKEN: ${{ github.token }}
          BROKERKEEPER_NOTIFY: ${{ secrets.BROKERKEEPER_NOTIFY }}
          # A failed operation is tried again by a merge or by hand, and not every half hour.
          BROKERKEEPER_NO_RETRY: ${{ github.event_name == 'schedule' }}
        # The newest plan of these manifests that no fork has made. With none, there must be nothing to do.
        # Exit code 3 is a step that waits, or the six hours of a job, and a later run goes on.
        run: |
          ours='[.artifacts[] | select(.expired == false and .workflow_run.head_repository_id == .workflow_run.repository_id)]'
          run=$(gh api "repos/$GITHUB_REPOSITORY/actions/artifacts?name=$PLAN_NAME" --jq "$ours | max_by(.created_at) | .workflow_run.id // empty")
          if [[ -z $run ]]; then
            brokerkeeper plan -f brokers --exit-code && exit
            echo "No plan of these manifests has been reviewed. Run this workflow with replan, and read its summary." >&2
            exit 1
          fi
          gh run download "$run" --name "$PLAN_NAME" --dir "$RUNNER_TEMP/reviewed"
          brokerkeeper sync -f brokers --plan "$RUNNER_TEMP/reviewed/plan.json" --exit-when-held --timeout 340m || [[ $? == 3 ]]

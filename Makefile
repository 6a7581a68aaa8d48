PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
# The order of a set decides ties, and seeded tests must play out the same way each time.
test unit histories: export PYTHONHASHSEED := 1

.PHONY: help install demo test lint unit format pins deploy parity chaos histories \
	bench bench-latency bench-preemption bench-memory bench-devices \
	bench-engine bench-gang bench-stalls bench-takeover bench-simulate bench-gpu \
	bench-queue-decisions bench-queues bench-extenders bench-load

help: ## List the targets
	@grep -hE '^[a-z-]+:.*##' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | expand -t 20

$(INSTALLED): pyproject.toml requirements/dev.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --requirement requirements/dev.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	$(BIN)/python -m compileall -q scheduler
	touch $@

install: $(INSTALLED) ## Create .venv with Berth and its development tools

demo: $(INSTALLED) ## Schedule a sample workload on a local control plane
	$(BIN)/berth demo

test: lint ## Run every check and test
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(INSTALLED) ## Run ruff, mypy and import-linter
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

unit: $(INSTALLED) ## Run the tests that need no control plane
	$(BIN)/pytest tests/unit

format: $(INSTALLED) ## Format the code and sort its imports
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

pins: ## Pin the dependencies again after editing pyproject.toml
	$(COMPILE) pyproject.toml --output-file requirements/runtime.txt
	$(COMPILE) pyproject.toml --extra sandbox --group dev \
		--constraint requirements/runtime.txt --output-file requirements/dev.txt

deploy: $(INSTALLED) ## Render deploy/berth.yaml from the chart
	$(BIN)/python -m tests.integration.chart.helm > deploy/berth.yaml

parity: $(INSTALLED) ## Compare 5,000 placements, and preemption, volumes and devices, with kube-scheduler
	BERTH_PARITY_CASES=5000 $(BIN)/pytest tests/parity --quiet --timeout 0

chaos: $(INSTALLED) ## Schedule 20,000 pods through more than 200 crashes and API faults
	BERTH_CHAOS_LONG=1 $(BIN)/pytest tests/chaos/test_chaos.py --quiet --capture no --timeout 0

histories: $(INSTALLED) ## Check gangs, quotas and evictions through 20,000 random histories
	BERTH_HISTORIES=20000 $(BIN)/pytest tests/histories --quiet --numprocesses 2

bench: $(INSTALLED) ## Race Berth against kube-scheduler (25 minutes; ARGS=--help for less)
	$(BIN)/python -m benchmarks.throughput $(ARGS)

bench-latency: $(INSTALLED) ## Measure the time from creating a pod to its binding
	$(BIN)/python -m benchmarks.latency $(ARGS)

bench-preemption: $(INSTALLED) ## Race Berth against kube-scheduler on a full cluster
	$(BIN)/python -m benchmarks.preemption $(ARGS)

bench-memory: $(INSTALLED) ## Measure peak memory with 150,000 pods
	$(BIN)/python -m benchmarks.memory

bench-devices: $(INSTALLED) ## Race kube-scheduler on pods with claims, and measure memory with 40,000 GPUs
	$(BIN)/python -m benchmarks.devices $(ARGS)

bench-extenders: $(INSTALLED) ## Time ordinary pods beside an extender that takes 3 seconds
	$(BIN)/python -m benchmarks.extenders $(ARGS)

bench-load: $(INSTALLED) ## Find the hottest node and count the moves, with and without measured load
	$(BIN)/python -m benchmarks.load $(ARGS)

bench-engine: $(INSTALLED) ## Measure the CPU for a decision as the cluster grows
	$(BIN)/python -m benchmarks.decisions $(ARGS)

bench-gang: $(INSTALLED) ## Measure the CPU to plan a gang of 1,000 pods on 5,000 nodes
	$(BIN)/python -m benchmarks.gang

bench-stalls: $(INSTALLED) ## Measure the longest step, and an ordinary pod's wait, beside long searches
	$(BIN)/python -m benchmarks.stalls $(ARGS)

bench-queue-decisions: $(INSTALLED) ## Measure decisions and steps with 1,000 queues and 20,000 waiting pods
	$(BIN)/python -m benchmarks.queues $(ARGS)

bench-queues: $(INSTALLED) ## Replay a job trace beside simpler policies; needs TRACES=FOLDER (docs/forecasts.md)
	$(BIN)/python -m benchmarks.job_trace "$(TRACES)" $(ARGS)

bench-takeover: $(INSTALLED) ## Time the standby's first binding after SIGTERM
	$(BIN)/python -m benchmarks.takeover $(ARGS)

bench-simulate: $(INSTALLED) ## Time berth simulate on 50,000 pods and 5,000 nodes
	$(BIN)/python -m benchmarks.simulate

bench-gpu: $(INSTALLED) ## Count idle GPUs beside kube-scheduler; needs TRACES=FOLDER (docs/gpu.md)
	$(BIN)/python -m benchmarks.gpu_packing "$(TRACES)" $(ARGS)

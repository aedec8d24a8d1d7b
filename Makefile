PYTHON ?= python3
VENV ?= .venv
SCENARIO ?= cluster
# Runs a command with this checkout as the collection gpuready.fleet, and with Helm on the PATH.
IN_RIG = $(VENV)/bin/python -m tests.rig.run

.PHONY: demo test acceptance docs lint molecule scenarios qemu guest build

demo: $(VENV)/.demo
	$(VENV)/bin/python -m tests.rig.demo

test: $(VENV)/.dev
	$(VENV)/bin/python -m pytest -n auto --maxprocesses 4 --dist worksteal

acceptance: $(VENV)/.dev
	$(VENV)/bin/python -m pytest -n auto --maxprocesses 4 --dist worksteal tests/acceptance

lint: $(VENV)/.dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(IN_RIG) ansible-lint --offline

docs: $(VENV)/.demo
	$(VENV)/bin/python -m tests.findings_page

molecule: scenario-$(SCENARIO)

# A guest uses one core, so --jobs pays. The longest comes first.
scenarios: scenario-containers scenario-guest scenario-cluster

scenario-containers scenario-guest: qemu
scenario-containers scenario-guest scenario-cluster: scenario-%: $(VENV)/.dev
	$(IN_RIG) molecule test --scenario-name $*

qemu:
	tests/rig/guest/install-packages

guest: $(VENV)/.dev qemu
	$(VENV)/bin/python -m pytest -n 2 --dist worksteal tests/guest

build: $(VENV)/.demo
	$(IN_RIG) ansible-galaxy collection build --force --output-path build

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: requirements.txt tests/requirements-demo.txt | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --no-cache-dir -r tests/requirements-demo.txt
	touch $@

$(VENV)/.dev: requirements.txt tests/requirements-demo.txt tests/requirements-dev.txt | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --no-cache-dir -r tests/requirements-dev.txt
	touch $@ $(VENV)/.demo

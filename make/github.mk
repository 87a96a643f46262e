# The outside tools that check the Action. Installing them needs micromamba, Node.js and npm.
TOOLS := .tools

.PHONY: lock linters emulator openapi benchmark-scale

$(TOOLS)/conda.stamp: make/github.mk
	rm -rf $(TOOLS)/conda
	micromamba create --yes --quiet --prefix $(CURDIR)/$(TOOLS)/conda --channel conda-forge \
		act=0.2.87 actionlint=1.7.12 shellcheck
	touch $@

$(TOOLS)/emulate.stamp: make/github.mk
	npm install --silent --no-audit --no-fund --prefix $(TOOLS)/emulate emulate@0.12.2
	touch $@

# The package unpacks to 400 MB, so only the paths that the fake GitHub serves are kept.
$(TOOLS)/openapi.json: tests/github/fake/routes.py tests/github/fake/description.py | .venv/dev.stamp
	mkdir -p $(TOOLS)
	npm pack --silent --pack-destination $(TOOLS) @octokit/openapi@24.0.0
	$(BIN)/python -m tests.github.fake.description $(TOOLS)/octokit-openapi-24.0.0.tgz
	rm $(TOOLS)/octokit-openapi-24.0.0.tgz

# Hosted runners move to each new Python, so their jobs are tried on the newest.
$(TOOLS)/hosted.stamp: action.lock
	rm -rf $(TOOLS)/hosted
	micromamba create --yes --quiet --prefix $(CURDIR)/$(TOOLS)/hosted --channel conda-forge \
		'python>=3.15' pip
	touch $@

# The workflows run with no network, so the Action installs from this folder.
$(TOOLS)/wheels.stamp: action.lock $(TOOLS)/hosted.stamp | .venv/dev.stamp
	rm -rf $(TOOLS)/wheels
	for python in $(BIN)/python $(TOOLS)/hosted/bin/python; do \
		$$python -m pip download --quiet --only-binary :all: --dest $(TOOLS)/wheels \
			--requirement action.lock || exit; \
	done
	touch $@

# What the Action installs: the newest versions that pyproject.toml allows, for every Python that
# it allows.
lock:
	$(PYTHON) -m venv $(TOOLS)/uv
	$(TOOLS)/uv/bin/pip install --quiet uv==0.13.15
	$(TOOLS)/uv/bin/uv pip compile pyproject.toml --quiet --upgrade --universal \
		--python-version 3.10 --only-binary :all: --generate-hashes --no-annotate \
		--custom-compile-command "make lock" --output-file action.lock

linters: $(TOOLS)/conda.stamp
emulator: $(TOOLS)/emulate.stamp
openapi: $(TOOLS)/openapi.json
tools: linters emulator openapi

# The tests run without the description, but not with one that lacks a route.
check test: $(wildcard $(TOOLS)/openapi.json)

# act opens a socket to a public address when it starts, so it gets nothing but loopback.
e2e: .venv/dev.stamp $(TOOLS)/conda.stamp $(TOOLS)/openapi.json $(TOOLS)/wheels.stamp
	unshare --net --map-root-user sh -c \
		'ip link set lo up && exec $(BIN)/pytest --capture=no tests/e2e/scenario.py'

benchmark-scale: .venv/dev.stamp $(TOOLS)/openapi.json
	$(BIN)/python -m benchmarks.scale

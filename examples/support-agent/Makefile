# `make` builds the page, publishes the agent, and runs the shop and the app until Ctrl-C.
# In a copy of this folder, set PORTS_CHECKOUT to where Ports is.

export PORTS_CHECKOUT ?= $(abspath ../..)
PYTHON := $(PORTS_CHECKOUT)/.venv/bin/python
REACT := $(PORTS_CHECKOUT)/libs/react

.PHONY: run page agent shop app

run: page agent
	@$(MAKE) --no-print-directory --jobs 2 shop app

page: | $(REACT)/node_modules
	$(REACT)/node_modules/.bin/vite build page --logLevel warn

agent shop app:
	$(PYTHON) $@.py

$(REACT)/node_modules:
	npm --prefix $(REACT) ci --ignore-scripts

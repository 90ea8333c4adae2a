# One image for the worker, the API and Flower. From the repository's root:
#   docker build --file deploy/Dockerfile --tag shunter:0.1.0 .

FROM node:22-bookworm-slim AS clis
# The versions that the adapters are tested against. CLIs change their flags and output, so test before raising one.
RUN npm install --global --no-fund --no-audit \
    @openai/codex@0.177.3 \
    @anthropic-ai/claude-code@2.1.358 \
    @google/gemini-cli@0.72.0

FROM python:3.11-slim-bookworm AS shunter
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY producer producer
COPY worker worker
RUN python -m venv /opt/shunter \
    && /opt/shunter/bin/pip install --no-cache-dir --constraint constraints.txt '.[web,flower,notify]'

FROM python:3.11-slim-bookworm
# Add what your repositories need to build and test, here or in an image built on this one.
# tini has the Redis password in its environment, which Linux hides from agents if they cannot read the program.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates curl git git-lfs libstdc++6 openssh-client procps ripgrep tini \
    && rm -rf /var/lib/apt/lists/* \
    && chmod 711 /usr/bin/tini \
    && useradd --uid 10001 --user-group --create-home --shell /bin/bash shunter \
    && install --directory --owner shunter --group shunter --mode 700 /var/lib/shunter/archive
# All owned by root, so that neither an agent nor a CLI's updater can change them.
COPY --from=clis /usr/local /opt/node
COPY --from=shunter /opt/shunter /opt/shunter
COPY deploy/shunter.toml /etc/shunter/shunter.toml
# Only the command is linked: agents inherit PATH, and their `python` must not be Shunter's.
RUN ln -s /opt/shunter/bin/shunter /usr/local/bin/shunter
ENV PATH=$PATH:/opt/node/bin LANG=C.UTF-8 SHUNTER_CONFIG=/etc/shunter/shunter.toml
USER 10001:10001
WORKDIR /home/shunter
RUN shunter --version && codex --version && claude --version && gemini --version
# tini reaps orphans, and passes SIGTERM to Shunter alone, so that agents run on through the drain.
ENTRYPOINT ["tini", "--"]
CMD ["shunter", "worker"]

FROM node:22-bookworm-slim AS node

FROM python:3.11-slim-bookworm AS build
ARG EXTRAS=memory
COPY --from=node /usr/local /opt/node
ENV VIRTUAL_ENV=/opt/standwatch PATH=$PATH:/opt/node/bin
WORKDIR /src
COPY pyproject.toml constraints.txt ./
RUN pip install --no-cache-dir -c constraints.txt uv
# The dependencies come first, so that a change to the source does not install them again.
RUN uv venv $VIRTUAL_ENV \
 && uv pip install --compile-bytecode -c constraints.txt -r pyproject.toml ${EXTRAS:+--extra=$EXTRAS}
COPY hatch_build.py README.md LICENSE ./
COPY frontend frontend
COPY standwatch standwatch
# hatch_build.py only warns if the console does not build.
RUN uv pip install --compile-bytecode --no-deps . \
 && test -f $VIRTUAL_ENV/lib/python3*/site-packages/standwatch/api/console/index.html

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --user-group --home-dir /data --create-home standwatch
COPY --from=build /opt/standwatch /opt/standwatch
WORKDIR /app
COPY agentspec.yaml ./
COPY examples examples
ENV PATH=/opt/standwatch/bin:$PATH HOME=/data STANDWATCH_HOME=/data/state PYTHONUNBUFFERED=1 DO_NOT_TRACK=1
USER 10001:10001
VOLUME /data
EXPOSE 8020 4200
HEALTHCHECK --interval=30s --timeout=10s --start-period=90s \
  CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1:8020'); c.request('GET', '/health'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["standwatch"]
CMD ["serve", "agentspec.yaml", "--host", "0.0.0.0"]

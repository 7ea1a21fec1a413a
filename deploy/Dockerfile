# Build from the repository's root: docker build -f deploy/Dockerfile -t nextshot .
FROM python:3.11-slim AS build
# An index with PyTorch's CPU wheels saves several GB of GPU libraries.
ARG PIP_EXTRA_INDEX_URL=""
COPY . /source
RUN python -m venv /opt/nextshot \
    && /opt/nextshot/bin/pip install --no-cache-dir -c /source/requirements-dev.txt /source

FROM python:3.11-slim
RUN useradd --uid 10001 --no-create-home --home-dir /tmp nextshot \
    && install -d -o nextshot -g nextshot /data
COPY --from=build /opt/nextshot /opt/nextshot
COPY --chmod=755 deploy/backup.sh /opt/nextshot/bin/nextshot-backup
ENV PATH=/opt/nextshot/bin:$PATH
USER 10001
WORKDIR /data
EXPOSE 8000 8501
ENTRYPOINT ["nextshot"]
CMD ["dashboard", "/data/campaign", "--host", "0.0.0.0"]

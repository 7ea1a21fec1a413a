# Build from the repository's root: docker build -f deploy/Dockerfile -t nextshot .
FROM python:3.11-slim AS build
# The index of PyTorch's CPU build, which saves 3 GB of CUDA that the servers never use.
ARG TORCH_INDEX="" PIP_EXTRA_INDEX_URL=""
COPY . /source
ENV PATH=/opt/nextshot/bin:$PATH PIP_CONSTRAINT=/source/requirements-dev.txt PIP_NO_CACHE_DIR=1
RUN python -m venv /opt/nextshot \
    && if [ -n "$TORCH_INDEX" ]; then pip install --no-deps --index-url "$TORCH_INDEX" torch; fi \
    && pip install /source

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

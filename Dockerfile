# Any image with glibc, Python 3.11 or newer and its venv module will do. The CEL library has no
# wheels for musl.
ARG BASE_IMAGE=python:3.11-slim

FROM ${BASE_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN python3 -m venv /opt/berth
WORKDIR /source
COPY requirements/runtime.txt ./
RUN /opt/berth/bin/pip install --no-deps --requirement runtime.txt
COPY pyproject.toml README.md LICENSE ./
COPY scheduler scheduler
RUN /opt/berth/bin/pip install --no-deps . && /opt/berth/bin/pip check

FROM ${BASE_IMAGE}
COPY --from=build /opt/berth /opt/berth
# Kopf asks for the user's name, which a UID with no entry in /etc/passwd can get only from USER.
# NumPy would start a thread for each of the node's cores, and Berth uses none of them.
ENV PATH=/opt/berth/bin:$PATH \
    USER=berth \
    OPENBLAS_NUM_THREADS=1 \
    PYTHONDONTWRITEBYTECODE=1 \
    PYTHONUNBUFFERED=1
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["berth"]
CMD ["run", "--listen=:8080"]

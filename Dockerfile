FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        ca-certificates chromium curl fonts-dejavu-core git git-lfs make openssh-client \
    && rm -rf /var/lib/apt/lists/*

COPY requirements.txt /tmp/source/
RUN python -m venv /opt/tendril \
    && /opt/tendril/bin/pip install --no-cache-dir --requirement /tmp/source/requirements.txt
COPY . /tmp/source
RUN /opt/tendril/bin/pip install --no-cache-dir --no-deps /tmp/source \
    && ln -s /opt/tendril/bin/tendril /usr/local/bin/tendril \
    && rm -rf /tmp/source

RUN useradd --create-home --uid 10001 tendril && install --directory --owner tendril --mode 700 /var/lib/tendril
USER tendril
WORKDIR /home/tendril
ENV TENDRIL_HOME=/var/lib/tendril
EXPOSE 5010
CMD ["tendril", "serve", "--host", "0.0.0.0"]

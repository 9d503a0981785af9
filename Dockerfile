FROM python:3.12-slim AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
COPY pyproject.toml uv.lock README.md LICENSE ./
COPY nightschool nightschool
RUN UV_PROJECT_ENVIRONMENT=/opt/nightschool uv sync --locked --no-default-groups --no-editable --extra s3

FROM python:3.12-slim
COPY --from=build /opt/nightschool /opt/nightschool
RUN useradd --create-home nightschool && install -d -o nightschool /workspace /workspace/.nightschool /exchange
ENV PATH=/opt/nightschool/bin:$PATH
USER nightschool
WORKDIR /workspace
ENTRYPOINT ["nightschool"]
CMD ["proxy", "--host", "0.0.0.0"]

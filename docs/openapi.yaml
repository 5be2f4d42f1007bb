openapi: 3.0.3
info:
  title: jostle
  version: "1"
  description: Runs weight-perturbation studies. docs/service.md gives the limits.
security:
  - token: []
paths:
  /v1/jobs:
    post:
      summary: Submit a study
      parameters:
        - {name: Idempotency-Key, in: header, schema: {type: string, maxLength: 200}, description: A retry with the same key gives the same job.}
        - {name: wait, in: query, schema: {type: boolean}, description: Answer once the job has ended.}
        - {name: outputs, in: query, schema: {type: boolean}, description: Keep each trial's output for a subscriber.}
      requestBody:
        required: true
        description: The study. Its paths start at the service's root.
        content:
          application/json: {schema: {type: object}}
          application/toml: {schema: {type: string}}
      responses:
        "200": {description: The job., content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
        default: {$ref: "#/components/responses/Error"}
    get:
      summary: List up to 1,000 jobs
      parameters:
        - {name: after, in: query, schema: {type: integer, minimum: 0}, description: A job's id.}
      responses:
        "200": {description: The jobs in order., content: {application/json: {schema: {$ref: "#/components/schemas/Jobs"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{job}:
    parameters:
      - $ref: "#/components/parameters/job"
    get:
      summary: A job's status
      responses:
        "200": {description: The job., content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      summary: Cancel a job, and keep its finished trials
      responses:
        "200": {description: The job once it has ended., content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{job}/updates:
    parameters:
      - $ref: "#/components/parameters/job"
      - $ref: "#/components/parameters/cursor"
      - $ref: "#/components/parameters/scores"
    get:
      summary: Wait up to two seconds for progress past the cursor
      responses:
        "200": {description: What is new., content: {application/json: {schema: {$ref: "#/components/schemas/Update"}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{job}/events:
    parameters:
      - $ref: "#/components/parameters/job"
      - $ref: "#/components/parameters/cursor"
      - $ref: "#/components/parameters/scores"
      - {name: Last-Event-ID, in: header, schema: {type: integer, minimum: 0}, description: Takes the place of the cursor.}
    get:
      summary: Follow a job as server-sent events
      responses:
        "200": {description: Each event's data is an Update and its id the cursor., content: {text/event-stream: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{job}/outputs:
    parameters:
      - $ref: "#/components/parameters/job"
      - $ref: "#/components/parameters/cursor"
    get:
      summary: Give up the outputs before the cursor, and take those from it on
      responses:
        "200":
          description: Safetensors, with each trial's output named POINT.TRIAL.
          headers:
            Jostle-Cursor: {schema: {type: integer}}
            Jostle-Last: {schema: {type: boolean}}
          content: {application/octet-stream: {schema: {type: string, format: binary}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/jobs/{job}/{result}:
    parameters:
      - $ref: "#/components/parameters/job"
      - {name: result, in: path, required: true, schema: {type: string, enum: [summary.json, results.csv, report.html, results.sqlite]}}
    get:
      summary: Fetch a result of a job that has ended
      responses:
        "200": {description: The file., content: {application/octet-stream: {schema: {type: string, format: binary}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/evaluate:
    post:
      summary: Run inputs through one trial of a job, or through a model as it is
      parameters:
        - {name: job, in: query, schema: {type: integer, minimum: 1}}
        - {name: point, in: query, schema: {type: integer, minimum: 0}}
        - {name: trial, in: query, schema: {type: integer, minimum: 0}}
        - {name: model, in: query, schema: {type: string}, description: A path under the root in place of a job.}
      requestBody:
        required: true
        description: Safetensors with the inputs. A tensor named mask.NAME multiplies the parameter NAME.
        content: {application/octet-stream: {schema: {type: string, format: binary}}}
      responses:
        "200": {description: Safetensors with one tensor named outputs., content: {application/octet-stream: {schema: {type: string, format: binary}}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/files/{name}:
    parameters:
      - {name: name, in: path, required: true, schema: {type: string, pattern: '^\w[\w.-]{0,127}$'}}
    put:
      summary: Upload a model or data, in place of any file of that name
      requestBody:
        required: true
        content: {application/octet-stream: {schema: {type: string, format: binary}}}
      responses:
        "200": {description: The path for a study to name., content: {application/json: {schema: {$ref: "#/components/schemas/File"}}}}
        default: {$ref: "#/components/responses/Error"}
    get:
      summary: Ask whether a file has been uploaded
      responses:
        "200": {description: It has., content: {application/json: {schema: {$ref: "#/components/schemas/File"}}}}
        default: {$ref: "#/components/responses/Error"}
  /healthz:
    get:
      summary: Whether the service answers
      security: []
      responses:
        "200": {description: It does., content: {application/json: {schema: {$ref: "#/components/schemas/Health"}}}}
  /metrics:
    get:
      summary: Jobs, trials, workers, models and memory, for Prometheus
      responses:
        "200": {description: The text format., content: {text/plain: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Error"}
  /openapi.yaml:
    get:
      summary: This description
      responses:
        "200": {description: As YAML., content: {application/yaml: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Error"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    job: {name: job, in: path, required: true, schema: {type: integer, minimum: 1}}
    cursor: {name: cursor, in: query, schema: {type: integer, minimum: 0}, description: From the last answer.}
    scores: {name: scores, in: query, schema: {type: boolean}, description: Include each trial's scores.}
  responses:
    Error:
      description: >-
        400 bad input, 401 no token, 404 no such thing, 409 not in this state, 411 no Content-Length,
        413 too large, 429 busy for now, 500 a failure.
      content:
        application/json: {schema: {type: object, properties: {error: {type: string}}}}
  schemas:
    Job:
      type: object
      properties:
        id: {type: integer}
        state: {type: string, enum: [queued, running, done, cancelled, refused, failed]}
        done: {type: integer}
        total: {type: integer}
        trials_per_second: {type: number}
        error: {type: string}
    Jobs:
      type: object
      properties:
        jobs: {type: array, items: {$ref: "#/components/schemas/Job"}}
    Update:
      type: object
      properties:
        status: {$ref: "#/components/schemas/Job"}
        cursor: {type: integer}
        last: {type: boolean, description: The job has ended and nothing lies past the cursor.}
        rows:
          type: array
          items:
            type: object
            description: The point, the trial and each metric. A score that is not finite is "nan", "inf" or "-inf".
    File:
      type: object
      properties:
        path: {type: string}
        bytes: {type: integer}
    Health:
      type: object
      properties:
        status: {type: string}

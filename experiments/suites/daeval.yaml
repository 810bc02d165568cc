# DAEval, from InfiAgent-DABench by its authors (CC BY-NC 4.0): questions on CSV files. The data is not shipped.
#   evalkit tasks=daeval data=FOLDER driver=model ...
# FOLDER holds questions.jsonl, labels.jsonl and tables/.
table: questions.jsonl
join: {table: labels.jsonl, on: id}
task:
  id: "daeval-{{id}}"
  prompt: |-
    {{question}}

    The data is in {{file_name}}.

    Constraints: {{constraints}}

    Your final answer must hold every one of these, written as @name[value]: {{format}}
  files: [{"{{file_name}}": "tables/{{file_name}}"}]
  tags: [daeval, "{{level}}", "{{concepts}}"]
  cluster: "{{file_name}}"
  check: {named: "{{common_answers}}", ignore_case: true}

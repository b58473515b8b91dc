"""Print the commit of a branch on the Hugging Face hub: `python hub_question.py REPOSITORY BRANCH FILE`.

It runs in the project's interpreter, whose client knows the user's token, endpoint and proxies, and follows a rename.
"""

import importlib
import sys

if __name__ == "__main__":
    client = importlib.import_module("huggingface_hub")
    repository, branch, file = sys.argv[1:]
    kind, _, name = repository.partition("/")
    if kind == "datasets":
        address = client.hf_hub_url(name, file, revision=branch, repo_type="dataset")
    else:
        address = client.hf_hub_url(repository, file, revision=branch)
    print(client.get_hf_file_metadata(address).commit_hash)

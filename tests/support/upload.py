"""upload.py FOLDER BUCKET PREFIX: copies files to the store of AWS's variables, with boto3."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import boto3

folder, bucket, prefix = Path(sys.argv[1]), sys.argv[2], sys.argv[3]
client = boto3.client("s3")
if bucket not in [known["Name"] for known in client.list_buckets()["Buckets"]]:
    client.create_bucket(Bucket=bucket)


def put(path):
    key = f"{prefix}/{path.relative_to(folder)}"
    client.put_object(Bucket=bucket, Key=key, Body=path.read_bytes())


with ThreadPoolExecutor(4) as pool:
    list(pool.map(put, sorted(path for path in folder.rglob("*") if path.is_file())))

"""Has Daytona's own SDK do, against the stand-in at the given URL, what Talaria does there."""

import base64
import os
import sys

from daytona import Daytona

os.environ.update(DAYTONA_API_KEY="dtn_test", DAYTONA_V2_API_URL=sys.argv[1])
with Daytona() as client:
    client.v2.images.pull("busybox", name="box")
    sandbox = client.v2.get(client.v2.create("box", name="oracle").id)
    sandbox.update_lifecycle_policy(timeout_seconds=300, on_timeout="delete")
    process = sandbox.process.start(argv=["cat"], stdin="open")
    process.write_stdin("你好\n".encode())
    process.close_stdin()
    for event in process.stream_logs(encoding="base64"):
        if event.type == "log":
            sys.stdout.buffer.write(base64.b64decode(event.frame.data))
    sandbox.delete()

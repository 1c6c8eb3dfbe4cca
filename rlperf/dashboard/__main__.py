"""Serve the published site, to this computer only. (`asv preview` listens on every interface.)"""

import argparse
import contextlib
import functools
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m rlperf.dashboard", description=__doc__)
    parser.add_argument("folder", nargs="?", default=".asv/html", help="default: .asv/html")
    parser.add_argument("--port", type=int, help="default: 8080, or any that is free")
    args = parser.parse_args()
    if not Path(args.folder, "index.html").is_file():
        parser.exit(2, f"{args.folder} holds no site; run `asv publish` first\n")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=args.folder)
    for port in (8080, 0) if args.port is None else (args.port,):
        try:
            server = ThreadingHTTPServer(("127.0.0.1", port), handler)
            break
        except (OSError, OverflowError) as error:
            problem = f"cannot listen on port {port}: {error}\n"
    else:
        parser.exit(2, problem)
    print(f"Open http://127.0.0.1:{server.server_port}/ (Ctrl-C stops the server)", flush=True)
    with server, contextlib.suppress(KeyboardInterrupt):
        server.serve_forever()


main()

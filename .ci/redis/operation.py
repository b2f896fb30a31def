"""What operators rely on, with the real tools: TLS, a standby, systemd's unit and Prometheus.

Usage: operation.py BITSHELF
"""

import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import Any

import redis
from servers import HOST, REDIS, expect, listening, run, serving


def issue_certificate(folder: Path, authority: str) -> tuple[Path, Path, Path]:
    """Makes an authority, and the server's certificate and key. Returns those three files."""
    trusted, signer = folder / f"{authority}.pem", folder / f"{authority}.key"
    certificate, key = folder / "server.pem", folder / "server.key"
    new = "openssl req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    run(*new.split(), "-subj", f"/CN={authority}", "-out", trusted, "-keyout", signer)
    run(
        *new.split(),
        *("-subj", "/CN=server", "-out", certificate, "-keyout", key),
        *("-CA", trusted, "-CAkey", signer),
        *("-addext", f"subjectAltName=IP:{HOST}"),
        *("-addext", "basicConstraints=CA:FALSE"),
    )
    return trusted, certificate, key


def over_tls(port: int, trusted: Path) -> Any:
    return redis.Redis(host=HOST, port=port, ssl=True, ssl_ca_certs=str(trusted))


def fails(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode != 0, command
    return done.stderr


def check_tls(binary: str, folder: Path) -> None:
    trusted, certificate, key = issue_certificate(folder, "first")
    flags = ("--tls-cert", certificate, "--tls-key", key)
    with serving(binary, *flags, "--unix-socket", folder / "socket") as served:
        client, value = over_tls(served.port, trusted), bytes(range(256)) * 40_000
        pipeline = client.pipeline(transaction=False).set("large", value).get("large")
        for offset in range(20_000):
            pipeline.setbit("bits", offset, 1)
        assert pipeline.execute() == [True, value] + [0] * 20_000

        address = ("redis-cli", "-h", HOST, "-p", str(served.port))
        expect(run(*address, "--tls", "--cacert", trusted, "BITCOUNT", "bits"), "20000")
        fails(*address, "DEL", "bits")
        expect(run("redis-cli", "-s", folder / "socket", "BITCOUNT", "bits"), "20000")

        renewed, _, _ = issue_certificate(folder, "second")
        served.process.send_signal(signal.SIGHUP)
        for _ in range(300):
            ping = (*address, "--tls", "--cacert", str(renewed), "PING")
            if subprocess.run(ping, capture_output=True, check=False).returncode == 0:
                break
            time.sleep(0.1)
        expect((over_tls(served.port, renewed).ping(), client.ping()), (True, True))

    tls = ("--tls-cert-file", certificate, "--tls-key-file", key)
    ports = ("--port", "0", "--tls-port", "PORT", "--tls-auth-clients", "no")
    with listening(*REDIS, "--dir", folder, *tls, *ports) as port:
        over_tls(port, renewed).setbit("bits", 7, 1)
        shelf = (binary, "--db", folder / "copy")
        migrate = (*shelf, "migrate", f"rediss://{HOST}:{port}")
        assert "certificate" in fails(*migrate)
        assert "certificate" in fails(*migrate, "--tls-ca", trusted)
        run(*migrate, "--tls-ca", renewed)
        expect(run(*shelf, "list", "bits"), "7")


def check_self_signed(binary: str, folder: Path) -> None:
    """Certificates as the shortest `openssl` commands make them, and Redis's default of asking for one."""
    own, key, other, other_key, request, signed = (
        folder / name for name in ("own", "key", "other", "key2", "request", "signed")
    )
    new = ("openssl", "req", "-noenc", "-newkey", "rsa:2048", "-subj")
    run(*new, "/CN=redis", "-x509", "-out", own, "-keyout", key)
    run(*new, "/CN=other", "-x509", "-out", other, "-keyout", other_key)
    run("openssl", "req", "-new", "-subj", "/CN=me", "-key", other_key, "-out", request)
    sign = ("openssl", "x509", "-req", "-CA", own, "-CAkey", key)
    run(*sign, "-in", request, "-out", signed)

    tls = ("--tls-cert-file", own, "--tls-key-file", key, "--tls-ca-cert-file", own)
    ports = ("--port", "0", "--tls-port", "PORT")
    with listening(*REDIS, "--dir", folder, *tls, *ports) as port:
        url = f"rediss://{HOST}:{port}"
        run(binary, "--db", folder / "there", "set", "bits", "7")
        there = (binary, "--db", folder / "there", "migrate", "--to", url)
        back = (binary, "--db", folder / "back", "migrate", url)

        def showing(certificate: Path, its_key: Path) -> tuple[str | Path, ...]:
            flags = ("--tls-client-cert", certificate, "--tls-client-key", its_key)
            return ("--tls-ca", own, *flags)

        assert "give --tls-ca" in fails(*back, "--tls-ca", other)
        assert "give --tls-client-cert" in fails(*back, "--tls-ca", own)
        assert "must trust" in fails(*back, *showing(other, other_key))
        assert str(other_key) in fails(*back, *showing(own, other_key))
        run(*there, *showing(own, key))
        run(*back, *showing(signed, other_key))
        expect(run(binary, "--db", folder / "back", "list", "bits"), "7")


def check_standby_over_tls(binary: str, folder: Path) -> None:
    trusted, certificate, key = issue_certificate(folder, "standby")
    password = folder / "shared password"
    password.write_text("secret")
    guard = ("--password-file", password)
    with serving(binary, *guard, "--tls-cert", certificate, "--tls-key", key) as source:
        run(binary, "--db", source.database, "set", "bits", "7")
        follow = (*guard, "--follow", f"rediss://{HOST}:{source.port}")
        assert "certificate" in fails(binary, "--db", folder / "no", "serve", *follow)
        with serving(binary, *follow, "--tls-ca", trusted) as standby:
            client: Any = redis.Redis(host=HOST, port=standby.port, password="secret")
            expect(client.getbit("bits", 7), 1)
            expect(client.info("replication")["master_link_status"], "up")
            try:
                expect(client.setbit("bits", 8, 1), "refused")
            except redis.ReadOnlyError:
                pass


def check_unit(binary: str, folder: Path) -> None:
    """systemd prints what it finds wrong, and for most of that still exits with 0."""
    sample = Path(__file__).parents[2] / "cli/bitshelf.service"
    unit = folder / sample.name
    installed = str(Path(binary).resolve())
    unit.write_text(sample.read_text().replace("/usr/local/bin/bitshelf", installed))
    verify = ["systemd-analyze", "verify", str(unit)]
    done = subprocess.run(verify, capture_output=True, text=True, check=False)
    expect((done.returncode, done.stdout + done.stderr), (0, ""))


def check_exporter(binary: str) -> None:
    with serving(binary) as served:
        address = ("redis-cli", "-h", HOST, "-p", str(served.port))
        requests = (
            "CONFIG SET slowlog-log-slower-than 0\nSETBIT k 1 1\nHGET k f\nLPUSH l v\nGET none"
        )
        run(*address, stdin=requests)
        source = f"--redis.addr=redis://{HOST}:{served.port}"
        exporter = ("prometheus-redis-exporter", source)
        with listening(*exporter, f"--web.listen-address={HOST}:PORT") as port:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            page = direct.open(f"http://{HOST}:{port}/metrics").read().decode()
        lines = [line.rsplit(" ", 1) for line in page.splitlines()]
        metrics = {name: value for name, value in lines}
        for name in [
            "redis_up",
            'redis_commands_total{cmd="setbit"}',
            'redis_commands_failed_calls_total{cmd="hget"}',
            'redis_errors_total{err="WRONGTYPE"}',
            'redis_db_keys{db="db0"}',
            "redis_aof_last_write_status",
            "redis_keyspace_misses_total",
        ]:
            expect((name, metrics.get(name)), (name, "1"))
        assert float(metrics["redis_memory_used_rss_bytes"]) > 1e6
        assert "redis_cpu_user_seconds_total" in metrics
        assert int(metrics["redis_slowlog_length"]) > 2
        unsupported = run(*address, "INFO", "unsupported").split()
        expect(unsupported, ["#", "Unsupported", "unsupported_lpush:count=1"])

        served.process.terminate()
        assert served.process.stderr is not None
        expect(served.process.stderr.read().count("unsupported command lpush"), 1)


def main() -> None:
    (binary,) = sys.argv[1:]
    checks = (check_tls, check_self_signed, check_standby_over_tls, check_unit)
    with tempfile.TemporaryDirectory() as folder:
        for check in checks:
            check(binary, Path(folder))
    check_exporter(binary)
    print("operation: ok")


if __name__ == "__main__":
    main()

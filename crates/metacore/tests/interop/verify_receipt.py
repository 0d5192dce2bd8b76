"""Usage: verify_receipt.py RECEIPT KEY. Verifies with in-toto's own libraries, and prints the statement."""

import json
import sys
from pathlib import Path

from cryptography.hazmat.primitives.serialization import load_pem_public_key
from google.protobuf import json_format
from in_toto_attestation.v1 import statement_pb2
from in_toto_attestation.v1.statement import Statement
from securesystemslib.dsse import Envelope
from securesystemslib.signer import SSlibKey

receipt, key = (Path(name).read_bytes() for name in sys.argv[1:])
envelope = Envelope.from_dict(json.loads(receipt))
envelope.verify([SSlibKey.from_crypto(load_pem_public_key(key))], threshold=1)
assert envelope.payload_type == "application/vnd.in-toto+json"
statement = json_format.Parse(envelope.payload, statement_pb2.Statement())
Statement.copy_from_pb(statement).validate()
print(json_format.MessageToJson(statement))

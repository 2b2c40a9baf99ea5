"""Writes acd_core/models/product.onnx, the graph of one operator with which the search multiplies 8-bit matrices."""

from pathlib import Path

import onnx

GRAPH = """
<ir_version: 8, opset_import: ["" : 17]>
product (uint8[b, m, k] left, int8[b, k, n] right, uint8 left_zero) => (int32[b, m, n] product) {
    product = MatMulInteger(left, right, left_zero)
}
"""

onnx.save(onnx.parser.parse_model(GRAPH), Path(__file__).parent.parent / "acd_core/models/product.onnx")

"""The first program in Python with only the standard library: `python first_ctypes.py libvkpjrt.so.0`."""

import sys
from ctypes import CDLL, byref, c_char_p, c_float, c_size_t, c_void_p, sizeof

PROGRAM = b"""
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %square = stablehlo.multiply %x, %x : tensor<4xf32>
  return %square : tensor<4xf32>
}"""
MEMORY_DEVICE = 0

library = CDLL(sys.argv[1])


def pointer(name: str, *arguments: object) -> c_void_p:
    """Calls a function that returns a pointer."""
    function = library[f"vkpjrt_{name}"]
    function.restype = c_void_p
    return c_void_p(function(*arguments))


def call(name: str, *arguments: object) -> None:
    """Calls a function that can fail."""
    if error := pointer(name, *arguments):
        message = c_char_p(pointer("error_message", error).value).value or b""
        library.vkpjrt_error_free(error)
        raise RuntimeError(message.decode())


client, executable, argument, result = c_void_p(), c_void_p(), c_void_p(), c_void_p()
x, y = (c_float * 4)(1, 2, 3, 4), (c_float * 4)()

call("client_create", None, byref(client))
device = pointer("client_device", client, c_size_t(0))
call("client_compile", client, device, PROGRAM, c_size_t(len(PROGRAM)), None, byref(executable))
x_type = pointer("executable_parameter_type", executable, c_size_t(0))
call("buffer_from_host", device, MEMORY_DEVICE, x_type, x, c_size_t(sizeof(x)), byref(argument))
call("executable_execute", executable, byref(argument), c_size_t(1), None, byref(result), c_size_t(1))
call("buffer_read", result, y, c_size_t(sizeof(y)))
print(*(f"{value:g}" for value in y))

library.vkpjrt_buffer_free(result)
library.vkpjrt_buffer_free(argument)
library.vkpjrt_executable_free(executable)
library.vkpjrt_client_free(client)

-- The first program in LuaJIT, whose FFI reads the header itself.
--     luajit first.lua /usr/local
local ffi = require("ffi")

local prefix = arg[1]
ffi.cdef(assert(io.popen("grep -v '^#include' '" .. prefix .. "/include/vkpjrt.h' | cpp -P")):read("*a"))
local vk = ffi.load(prefix .. "/lib/libvkpjrt.so.0")

local program = [[
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %square = stablehlo.multiply %x, %x : tensor<4xf32>
  return %square : tensor<4xf32>
}]]

local function check(failure)
    if failure ~= nil then
        error(ffi.string(vk.vkpjrt_error_message(ffi.gc(failure, vk.vkpjrt_error_free))))
    end
end

-- Gives the handle that `fill` writes. The collector may free handles in any order.
local function make(kind, fill)
    local output = ffi.new("vkpjrt_" .. kind .. " *[1]")
    check(fill(output))
    return ffi.gc(output[0], vk["vkpjrt_" .. kind .. "_free"])
end

local x, y = ffi.new("float[4]", 1, 2, 3, 4), ffi.new("float[4]")
local client = make("client", function(output) return vk.vkpjrt_client_create(nil, output) end)
local device = vk.vkpjrt_client_device(client, 0)
local executable = make("executable", function(output)
    return vk.vkpjrt_client_compile(client, device, program, #program, nil, output)
end)
local argument = make("buffer", function(output)
    local x_type = vk.vkpjrt_executable_parameter_type(executable, 0)
    return vk.vkpjrt_buffer_from_host(device, vk.VKPJRT_MEMORY_DEVICE, x_type, x, ffi.sizeof(x), output)
end)
local result = make("buffer", function(output)
    return vk.vkpjrt_executable_execute(executable, ffi.new("vkpjrt_buffer *[1]", argument), 1, nil, output, 1)
end)
check(vk.vkpjrt_buffer_read(result, y, ffi.sizeof(y)))
print(string.format("%g %g %g %g", y[0], y[1], y[2], y[3]))

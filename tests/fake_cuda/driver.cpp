// The calls that we make of libcuda. The UUID holds a zero byte, where a C string would end.
extern "C" int cuDeviceGet(int* handle, int number) {
    *handle = 100 + number;
    return 0;
}

extern "C" int cuDeviceGetUuid(unsigned char* uuid, int handle) {
    if (handle < 100) return 101;  // CUDA_ERROR_INVALID_DEVICE
    for (int i = 0; i < 16; i++) uuid[i] = i;
    uuid[15] = handle - 100;
    return 0;
}

// One capture for all streams, which is 0 (none), 1 (active) or 2 (broken). torch_graphs.py sets it too.
extern "C" {
int capture_status = 0;

int cuStreamIsCapturing(void*, int* status) {
    *status = capture_status;
    return 0;
}

int cuStreamEndCapture(void*, void** graph) {
    const int error = capture_status == 1 ? 0 : 901;  // CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
    capture_status = 0;
    *graph = nullptr;
    return error;
}

int cuStreamBeginCapture_v2(void*, int) {
    if (capture_status) return 401;  // CUDA_ERROR_ILLEGAL_STATE
    capture_status = 1;
    return 0;
}
}

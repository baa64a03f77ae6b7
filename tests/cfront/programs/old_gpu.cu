// Built to machine code for sm_75 alone.
__global__ void for_old_gpu(int *p) { *p = 1; }

void launch_for_old_gpu(int *p) { for_old_gpu<<<1, 1>>>(p); }

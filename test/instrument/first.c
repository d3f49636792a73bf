/*
 * Preloaded after AddressSanitizer's runtime, and linked with -z initfirst, to start it before any
 * other library. Otherwise it starts inside the first malloc, which p11-kit makes while it holds
 * glibc's locale lock, and the server hangs on that lock.
 */
extern void __asan_init(void); /* NOLINT(bugprone-reserved-identifier) */

__attribute__((constructor)) static void start_sanitizer(void)
{
    __asan_init();
}

/* A system call that touches no state of libc's, not even errno. A failure returns -errno. */
#ifndef ESQ_AGENT_EXEC_RAW_SYSCALL_H
#define ESQ_AGENT_EXEC_RAW_SYSCALL_H

#include <sys/syscall.h>

static inline long raw_syscall4(long number, long a, long b, long c, long d)
{
#if defined(__aarch64__)
	register long x8 __asm__("x8") = number;
	register long x0 __asm__("x0") = a;
	register long x1 __asm__("x1") = b;
	register long x2 __asm__("x2") = c;
	register long x3 __asm__("x3") = d;

	__asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
	return x0;
#else
	register long r10 __asm__("r10") = d;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10)
			 : "rcx", "r11", "memory");
	return number;
#endif
}

#define raw_syscall(number, a, b, c) raw_syscall4(number, (long)(a), (long)(b), (long)(c), 0)

#endif

#include "agent/exec/standby.h"

#include <setjmp.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include "agent/cpus.h"
#include "agent/fatal.h"
#include "agent/threads.h"

#define PATIENCE_MS 50L

/* As much as the first thread has, since tasks are forks of the loop. */
#define LOOP_STACK (8 * MIB)

static void (*main_loop)(void);
static int timer = -1, news = -1;
static size_t news_slot;

static atomic_bool timer_runs;
static atomic_int spares;

/* The home of the loop's thread while it is in a call. Whoever takes it out has the loop. */
static jmp_buf *_Atomic caller;
static _Thread_local jmp_buf home;

static void await_turn(void)
{
	do {
		uint64_t expiries;

		if (read(timer, &expiries, sizeof(expiries)) > 0)
			timer_runs = false;
	} while (!atomic_exchange(&caller, NULL));
	spares--;
	eventfd_write(news, 1);
}

/* No such thread ends: that would send its children the signal of PR_SET_PDEATHSIG. */
static _Noreturn void take_turns(bool has_loop)
{
	if (setjmp(home))
		has_loop = false;
	if (!has_loop)
		await_turn();
	for (;;)
		main_loop();
}

void standby_run(void (*loop)(void))
{
	main_loop = loop;
	take_turns(true);
}

static void *stand_by(void *unused)
{
	(void)unused;
	come_first();
	take_turns(false);
}

static bool add_spare(void)
{
	if (!try_thread(stand_by, NULL, LOOP_STACK))
		return false;
	spares++;
	return true;
}

void standby_start(void)
{
	timer_runs = false;
	timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	news = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	if (timer < 0 || news < 0 || !add_spare())
		fatal("cannot start a spare thread");
}

void standby_call(void (*call)(void *context), void *context, atomic_bool *busy)
{
	const struct itimerspec patience = { .it_value.tv_nsec = PATIENCE_MS * 1000000 };
	jmp_buf *self = &home;

	/* With no thread to be had, the call is still the best bet. */
	if (!spares && timer >= 0)
		add_spare();
	if (busy)
		*busy = true;
	caller = self;

	/* A running timer is left alone. That may cost a quick call the loop, which is harmless. */
	if (!atomic_exchange(&timer_runs, true))
		timerfd_settime(timer, 0, &patience, NULL);
	call(context);

	bool has_loop = atomic_compare_exchange_strong(&caller, &self, NULL);

	if (!has_loop)
		spares++;
	if (busy)
		*busy = false;
	if (has_loop)
		return;
	eventfd_write(news, 1);
	longjmp(home, 1);
}

void standby_watch(struct pollset *set)
{
	news_slot = pollset_add(set, news, POLLIN);
}

void standby_take_news(const struct pollset *set)
{
	if (pollset_events(set, news_slot))
		eventfd_read(news, &(eventfd_t){ 0 });
}

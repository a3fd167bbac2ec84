#include "serve/gateway/alarm.h"

#include <stdatomic.h>

static _Atomic int64_t next_due;

void alarm_set(int64_t due)
{
	for (int64_t old = next_due; due < old;)
		if (atomic_compare_exchange_weak(&next_due, &old, due))
			return;
}

bool alarm_take(int64_t now)
{
	if (now < next_due)
		return false;
	next_due = INT64_MAX;
	return true;
}

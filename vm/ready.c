/* Keeping a VM ready for a sandbox's next revert. */
#include "util/files.h"
#include "util/report.h"
#include "util/stock.h"
#include "vm/history.h"
#include "vm/net/proxy/ca.h"
#include "vm/net/proxy/proxy.h"
#include "vm/vm_private.h"

bool vm_plan_ready(struct vm *vm, const char *source, struct ready_plan *plan, struct err *err)
{
	/* A CA that is only in memory belongs to one start. */
	struct proxy *proxy = vm->options.network.ca_file ? network_proxy(vm->network) : NULL;
	const struct ca *ca = proxy ? proxy_ca(proxy, err) : NULL;

	*plan = (struct ready_plan){
		.machine = vm_machine_spec(vm, 0),
		.hardware = vm->hardware,
		.source = xstrdup(source),
		.home = vm->options.home,
		.cache = vm->store.cache,
		.ca = ca ? ca_certificate(ca) : NULL,
	};
	return (!proxy || ca) && live_disk_share_image(&plan->image, &vm->disk, err);
}

static void *make(const void *recipe)
{
	const struct ready_plan *plan = recipe;
	AUTO(free) char *purpose =
		xasprintf("a revert of %s to %s", path_name(plan->home), plan->source);
	struct err failure;
	struct ready_vm *ready = ready_vm_make(plan, &failure);

	if (!ready) {
		report_event("cannot make a VM ready for %s: %s", purpose, failure.message);
		return NULL;
	}
	ready_note_write(plan->home, purpose);
	return ready;
}

static void drop(void *ready)
{
	ready_note_remove(((struct ready_vm *)ready)->home);
	ready_vm_free(ready);
}

static void free_plan(void *plan)
{
	ready_plan_release(plan);
	free(plan);
}

static void want(struct vm *vm, const char *tag)
{
	static const struct stock_maker maker = { make, drop, free_plan, .shelves = 1 };
	struct ready_plan *plan = xcalloc(1, sizeof(*plan));
	struct err ignored;
	AUTO(free) char *dir = checkpoint_dir(vm->options.home, tag, &ignored);

	if (!vm->ready_reverts)
		vm->ready_reverts = stock_new(&maker);
	if (dir && vm_plan_ready(vm, tag, plan, &ignored))
		stock_want(vm->ready_reverts, tag, dir, 1, plan);
	else
		free_plan(plan);
}

void vm_keep_ready(struct vm *vm, const char *tag, bool may_begin)
{
	pthread_mutex_lock(&vm->history_lock);
	if ((may_begin || vm->ready_reverts) && !hardware_is_online(&vm->hardware))
		want(vm, tag);
	pthread_mutex_unlock(&vm->history_lock);
}

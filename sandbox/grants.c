#include "sandbox/grants.h"

#include <pthread.h>

#include "sandbox/policy_edits.h"
#include "sandbox/rescue.h"
#include "sandbox/spec_change.h"
#include "sandbox/spec_file.h"
#include "sandbox/spec_vm.h"
#include "util/text.h"
#include "vm/grants.h"
#include "vm/mounts/mounts.h"
#include "vm/net/ports/ports.h"
#include "vm/net/ports/spec.h"
#include "vm/net/proxy/allow.h"
#include "vm/net/proxy/policy.h"
#include "vm/net/proxy/proxy.h"
#include "vm/net/proxy/rules.h"

struct grants {
	pthread_mutex_t lock;
	char *home;
	struct sandbox_spec spec;
	cJSON *policy; /* the document that the spec gives; NULL without one */
	struct err policy_failure; /* why, if it could not be read */
};

struct grants *grants_open(const char *home, struct err *err)
{
	AUTO(grants_close) struct grants *grants = xcalloc(1, sizeof(*grants));
	bool changed = false;

	pthread_mutex_init(&grants->lock, NULL);
	grants->home = xstrdup(home);
	if (!spec_read(&grants->spec, home, err))
		return NULL;
	if (policy_edits_heed_file(&grants->spec, &changed, &grants->policy_failure)) {
		const struct network_options options = spec_network_options(&grants->spec);

		grants->policy = network_policy(&options, &grants->policy_failure);
	}
	return !changed || spec_write(&grants->spec, home, err) ? take_ptr(&grants) : NULL;
}

void grants_close(struct grants *grants)
{
	if (!grants)
		return;
	pthread_mutex_destroy(&grants->lock);
	free(grants->home);
	spec_release(&grants->spec);
	cJSON_Delete(grants->policy);
	free(grants);
}

static struct grants *lock(struct grants *grants)
{
	pthread_mutex_lock(&grants->lock);
	return grants;
}

static void unlock(struct grants *grants)
{
	pthread_mutex_unlock(&grants->lock);
}
DEFINE_AUTO(unlock, struct grants *)

static bool store(struct grants *grants, const struct vm *vm, struct err *err)
{
	return (spec_write(&grants->spec, grants->home, err) &&
		rescue_keep_patterns(&grants->spec, grants->home, err)) ||
	       (vm && err_wrap(err, "the change is made, but would not outlast a stop"));
}

/* A change that fails in a VM may have taken something away, if only the guest was at fault. */
static bool store_even_so(struct grants *grants, struct vm *vm, bool changed, struct err *err)
{
	return (changed || vm) && store(grants, vm, changed ? err : &(struct err){ 0 }) && changed;
}

static struct proxy *proxy_of(struct vm *vm)
{
	return vm ? network_proxy(vm_info(vm)->network) : NULL;
}

static struct ports *ports_of(struct vm *vm)
{
	return network_ports(vm_info(vm)->network);
}

struct sandbox_spec grants_copy_spec(struct grants *grants, struct vm *vm)
{
	AUTO(unlock) struct grants *locked = lock(grants);
	AUTO(policy_release) struct policy *live = proxy_of(vm) ? proxy_policy(proxy_of(vm)) : NULL;
	struct sandbox_spec spec = spec_copy(&locked->spec);

	if (live)
		policy_edits_add(&spec, locked->policy, live->document);
	return spec;
}

bool grants_check_host_files(struct grants *grants, struct err *err)
{
	AUTO(unlock) struct grants *locked = lock(grants);

	return spec_check_host_files(&locked->spec, err);
}

static void add_patterns(struct strlist *own, const char *const *wanted, const struct strlist *live)
{
	for (; *wanted; wanted++)
		if ((!live || strlist_contains(live, *wanted)) && !strlist_contains(own, *wanted))
			strlist_add(own, *wanted);
}

static bool mount_locked(struct grants *grants, struct vm *vm, const struct mount_spec *mount,
			 const char *const *hide, const char *const *guest_only, struct err *err)
{
	struct sandbox_spec *spec = &grants->spec;
	AUTO(mount_grants_release) struct mount_grants live = { 0 };
	const struct strlist *patterns = live.globs.patterns;
	bool added = !vm || vm_mount(vm, mount, hide, guest_only, err);

	if (vm)
		mounts_copy_grants(vm_mounts(vm), &live);
	add_patterns(&spec->grants.hide, hide, vm ? &patterns[GLOB_HIDE] : NULL);
	add_patterns(&spec->grants.guest_only, guest_only, vm ? &patterns[GLOB_GUEST_ONLY] : NULL);
	if (added && mount && !mount_list_has(&spec->grants.mounts, mount))
		spec_put_mount(spec, mount, vm != NULL);
	return added && (vm || spec_check(spec, err));
}

bool grants_mount(struct grants *grants, struct vm *vm, const struct mount_spec *mount,
		  const char *const *hide, const char *const *guest_only, struct err *err)
{
	AUTO(unlock) struct grants *locked = lock(grants);

	return spec_check_host_files(&locked->spec, err) &&
	       store_even_so(locked, vm, mount_locked(locked, vm, mount, hide, guest_only, err),
			     err);
}

/* The spec's entry for a mount of the VM. One that the VM started without may have its name. */
static struct mount_spec *find_mounted(const struct mount_list *own, struct vm *vm,
				       const char *which)
{
	AUTO(mount_grants_release) struct mount_grants live = { 0 };

	if (vm)
		mounts_copy_grants(vm_mounts(vm), &live);

	const struct mount_spec *mount =
		mount_list_find(&(struct mount_list){ live.specs, live.count }, which);

	return mount ? mount_list_find_like(own, mount) : NULL;
}

bool grants_unmount(struct grants *grants, struct vm *vm, const char *which, struct err *err)
{
	AUTO(unlock) struct grants *locked = lock(grants);
	struct mount_list *mounts = &locked->spec.grants.mounts;
	struct mount_spec *mounted = find_mounted(mounts, vm, which);
	struct mount_spec *mount = mounted ? mounted : mount_list_find(mounts, which);

	if (!mount) {
		err_set(err, ERR_NOT_FOUND, "there is no mount '%s'", which);
		return err_hint(err, "`esq inspect` lists the mounts");
	}
	if (mount->copy_on_write) {
		err_set(err, ERR_CONFLICT, "cannot unmount '%s': it is copy-on-write", which);
		return err_hint(err, "it stays, so that no change is lost");
	}

	bool removed = !mounted || vm_unmount(vm, mount->name, err);

	if (find_mounted(mounts, vm, mount->name) != mount)
		mount_list_remove(mounts, mount);
	return store_even_so(locked, vm, removed, err);
}

/* A copy of the stored policy. Edits that were not stored stay out of it. */
static cJSON *draft_policy(const struct grants *grants, struct err *err)
{
	if (!grants->policy)
		*err = grants->policy_failure;
	return cJSON_Duplicate(grants->policy, true);
}

static bool adopt_policy(struct grants *grants, const cJSON *document, struct err *err)
{
	AUTO(policy_release) struct policy *policy = policy_parse(document, NULL, err);

	if (!policy)
		return false;
	policy_edits_add(&grants->spec, grants->policy, policy->document);

	/* Or the proxy would go with its last rule, and take the guest's variables along. */
	grants->spec.grants.proxy = SWITCH_ON;
	cJSON_Delete(grants->policy);
	grants->policy = cJSON_Duplicate(policy->document, true);
	return true;
}

static bool allow_locked(struct grants *grants, struct vm *vm, const char *words, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *draft = draft_policy(grants, err);

	return draft && allow_add(draft, words, err) &&
	       (!vm || proxy_allow(proxy_of(vm), words, err)) && adopt_policy(grants, draft, err) &&
	       (vm || spec_vm_options(&grants->spec, &(struct vm_options){ 0 }, err));
}

bool grants_allow(struct grants *grants, struct vm *vm, const char *words, struct err *err)
{
	AUTO(unlock) struct grants *locked = lock(grants);

	return allow_locked(locked, vm, words, err) && store(locked, vm, err);
}

/* The rule may be in only one of the running policy and the stored one. */
bool grants_deny(struct grants *grants, struct vm *vm, const char *words, struct err *err)
{
	AUTO(unlock) struct grants *locked = lock(grants);
	AUTO(cJSON_Delete) cJSON *draft = draft_policy(locked, err);
	AUTO(cJSON_Delete) cJSON *both = cJSON_Duplicate(draft, true);
	AUTO(policy_release) struct policy *live = vm ? proxy_policy(proxy_of(vm)) : NULL;
	const cJSON *rules = live && both ? json_get(live->document, "allow") : NULL, *rule;

	cJSON_ArrayForEach(rule, rules)
		rules_put(json_get(both, "allow"), rule);
	return draft && allow_remove(both, words, true, err) &&
	       allow_remove(draft, words, false, err) &&
	       (!vm || proxy_deny(proxy_of(vm), words, err)) && adopt_policy(locked, draft, err) &&
	       store(locked, vm, err);
}

bool grants_is_denied(struct grants *grants, const char *origin)
{
	AUTO(unlock) struct grants *locked = lock(grants);

	return policy_edits_deny(&locked->spec, origin) &&
	       !rules_find(locked->spec.grants.rules, origin);
}

bool grants_replace_policy(struct grants *grants, struct vm *vm, const cJSON *document,
			   bool trusted, struct err *err)
{
	AUTO(unlock) struct grants *locked = lock(grants);

	return vm_replace_policy(vm, document, trusted, err) &&
	       (!trusted || (adopt_policy(locked, document, err) && store(locked, vm, err)));
}

bool grants_unpublish(struct grants *grants, struct vm *vm, uint16_t host_port, struct err *err)
{
	AUTO(unlock) struct grants *locked = lock(grants);
	AUTO(strlist_release) struct strlist lasting = { 0 };

	if (!ports_close_at(ports_of(vm), host_port))
		return err_set(err, ERR_NOT_FOUND, "this sandbox publishes nothing on port %u",
			       host_port);
	ports_list_lasting(ports_of(vm), &lasting);
	strlist_release(&locked->spec.grants.publish);
	strlist_add_all(&locked->spec.grants.publish, strlist_vector(&lasting));
	return store(locked, vm, err);
}

static bool publish(struct grants *grants, struct vm *vm, const char *text, struct err *err)
{
	if (strlist_contains(&grants->spec.grants.publish, text))
		return true;
	if (!ports_publish_lasting(ports_of(vm), text, err))
		return false;
	strlist_add(&grants->spec.grants.publish, text);
	return true;
}

/* So that a slip of the pen does not leave half of an update behind. */
static bool check_spelling(const struct grants *grants, const struct sandbox_spec *wanted,
			   struct err *err)
{
	const struct strlist *allow = &wanted->grants.allow, *ports = &wanted->grants.publish;
	AUTO(cJSON_Delete) cJSON *draft = allow->count ? draft_policy(grants, err) : NULL;
	AUTO(globs_release) struct globs globs = { 0 };

	for (size_t i = 0; i < allow->count; i++)
		if (!draft || !allow_add(draft, allow->items[i], err))
			return false;
	for (size_t i = 0; i < ports->count; i++)
		if (!port_spec_publish(ports->items[i], &(struct port_spec){ 0 }, err))
			return false;
	return add_mount_patterns(&globs, strlist_vector(&wanted->grants.hide),
				  strlist_vector(&wanted->grants.guest_only), err);
}

/* Patterns come first, so that no new mount shows what they cover. */
static bool update_running(struct grants *grants, struct vm *vm, const struct sandbox_spec *wanted,
			   const struct strlist *reset, struct err *err)
{
	const struct strlist *allow = &wanted->grants.allow, *ports = &wanted->grants.publish;
	const struct mount_list *mounts = &wanted->grants.mounts;
	const char *const *none = STRINGS(NULL);
	bool done = check_spelling(grants, wanted, err) &&
		    spec_change_labels(&grants->spec, wanted, reset, err) &&
		    mount_locked(grants, vm, NULL, strlist_vector(&wanted->grants.hide),
				 strlist_vector(&wanted->grants.guest_only), err);

	for (size_t i = 0; done && i < mounts->count; i++)
		done = mount_locked(grants, vm, &mounts->items[i], none, none, err);
	for (size_t i = 0; done && i < allow->count; i++)
		done = allow_locked(grants, vm, allow->items[i], err);
	for (size_t i = 0; done && i < ports->count; i++)
		done = publish(grants, vm, ports->items[i], err);
	return done;
}

bool grants_update(struct grants *grants, struct vm *vm, const struct sandbox_spec *wanted,
		   const struct strlist *reset, struct err *err)
{
	AUTO(unlock) struct grants *locked = lock(grants);

	if ((wanted->grants.mounts.count && !spec_check_host_files(&locked->spec, err)) ||
	    !spec_may_change(&locked->spec, wanted, reset, vm != NULL, err))
		return false;
	if (vm)
		return store_even_so(locked, vm, update_running(locked, vm, wanted, reset, err),
				     err);
	return spec_change(&locked->spec, wanted, reset, locked->home, err) &&
	       store(locked, vm, err);
}

/* How a start takes the record of what the guest could reach before (vm/grants.h). */
#ifndef ESQ_VM_RECALL_H
#define ESQ_VM_RECALL_H

enum recall {
	RECALL_LOSSES, /* a boot: the options, less what was taken away from them */
	RECALL_COMMON, /* from a checkpoint: the record, as far as the options give the same */
	RECALL_WHOLE, /* a fork of a running sandbox: all of the record */
};

#endif

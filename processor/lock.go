package processor

import "errors"

// ErrLocked parks a step that would remove or replace a locked version.
var ErrLocked = errors.New("is under COMPLIANCE retention")

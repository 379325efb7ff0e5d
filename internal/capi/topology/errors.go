package topology

import (
	"errors"
	"fmt"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/redact"
)

// ErrOtherProvider is the answer for a class whose control plane is no KubeadmControlPlane.
var ErrOtherProvider = errors.New("the class makes another kind of control plane")

// CannotTellError says why only core itself can work out a Cluster's control plane.
type CannotTellError struct{ Why string }

func (e *CannotTellError) Error() string { return e.Why }

// MissingError names a class or a template that core needs and that does not exist.
type MissingError struct {
	Kind schema.GroupKind
	Key  client.ObjectKey
}

func (e *MissingError) Error() string {
	return fmt.Sprintf("%s %s does not exist: create it, or add it to the input", e.Kind.Kind, e.Key)
}

// RefusedError says that core would fail to work out or to store a control plane, and so leave it as it is.
type RefusedError struct {
	// What is the part that fails, as the start of a sentence.
	What string
	// Cause can quote the values of Objects, which a caller must take out before it shows the error.
	Cause   error
	Objects []map[string]any
}

func (e *RefusedError) Error() string {
	return e.What + ": " + redact.Templates(e.Cause.Error())
}

// Unwrap lets confine.IsLimit see the cause.
func (e *RefusedError) Unwrap() error { return e.Cause }

// IsAnswer tells one of this package's errors, which another try would give again, from a request that failed.
func IsAnswer(err error) bool {
	_, cannotTell := errors.AsType[*CannotTellError](err)
	_, missing := errors.AsType[*MissingError](err)
	_, refused := errors.AsType[*RefusedError](err)
	return cannotTell || missing || refused || errors.Is(err, ErrOtherProvider)
}

var authorizerDenial = regexp.MustCompile(`User ".*" cannot \w+ resource`)

// LacksRight tells a request that this user may not make from one that admission refuses. Both can be a 403.
func LacksRight(err error) bool {
	return apierrors.IsForbidden(err) && authorizerDenial.MatchString(err.Error())
}

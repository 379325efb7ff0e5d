package keptsecret

// Content returns what a new Machine would get for a Reference, which is nil if the Set lacks it.
func (s Set) Content(r Reference) []byte {
	return s.data(r.Secret)[r.Key]
}

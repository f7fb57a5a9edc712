package kinds

var admissionKinds = []*Kind{}

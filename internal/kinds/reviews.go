package kinds

var serverKinds = []*Kind{}
